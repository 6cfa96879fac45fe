"""The process and the machine around sparsa: signals, forks, imports and limits."""
