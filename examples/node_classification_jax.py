"""Classify the nodes of a citation graph with a GCN, in JAX."""

import argparse
import functools
from typing import Any

import graph_data
import jax
import jax.numpy as jnp
from jax.example_libraries import optimizers

import sparsa

HIDDEN, DROPOUT, WEIGHT_DECAY = 64, 0.5, 5e-4


def dropout(key: jax.Array | None, x: jax.Array) -> jax.Array:
    """`x` itself without a key."""
    return x if key is None else x * jax.random.bernoulli(key, 1 - DROPOUT, x.shape) / (1 - DROPOUT)


def gcn(graph: graph_data.Graph, weights: Any, keys: Any = (None, None)) -> jax.Array:
    """Two layers, each a weighted sum over the neighbours."""
    words = graph.words.map(functools.partial(dropout, keys[0]))
    x = jax.nn.relu(sparsa.nn.aggregate(graph.adjacency, words @ weights[0]))
    return sparsa.nn.aggregate(graph.adjacency, dropout(keys[1], x) @ weights[1])


def main() -> None:
    """The command line."""
    graph, options = graph_data.from_command_line(argparse.ArgumentParser(description=__doc__))
    labels = jnp.asarray(graph.labels)
    start, update, weights_of = optimizers.adam(0.01)

    def loss(weights: Any, train: jax.Array, key: jax.Array) -> jax.Array:
        logs = jax.nn.log_softmax(gcn(graph, weights, jax.random.split(key)))
        decay = WEIGHT_DECAY / 2 * sum((w**2).sum() for w in weights)
        return decay - logs[train, labels[train]].mean()

    @jax.jit
    def step(epoch: int, state: Any, train: jax.Array, key: jax.Array) -> Any:
        gradients = jax.grad(loss)(weights_of(state), train, jax.random.fold_in(key, epoch))
        return update(epoch, gradients, state)

    accuracies = []
    shapes = (graph.words.shape[1], HIDDEN), (HIDDEN, int(labels.max()) + 1)
    for seed in range(options.splits):
        train, test = graph_data.split(graph.labels, seed)
        key, *keys = jax.random.split(jax.random.key(seed), 3)
        state = start([*map(jax.nn.initializers.glorot_uniform(), keys, shapes)])
        for epoch in range(options.epochs):
            state = step(epoch, state, train, key)
        predicted = gcn(graph, weights_of(state)).argmax(1)
        accuracies.append(float((predicted == labels)[test].mean()))
    graph_data.report("GCN", accuracies)


if __name__ == "__main__":
    main()
