"""A tensor's structure as a picture: with matplotlib, in a notebook and in a terminal."""

from sparsa.plot import notebook as notebook
