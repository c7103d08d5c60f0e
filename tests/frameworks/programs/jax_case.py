import jax
import jax.numpy as jnp
import numpy as np
import rounds

first_key, second_key, input_key = jax.random.split(jax.random.key(0), 3)
initial = [jax.random.normal(key, (512, 512)) / 23 for key in (first_key, second_key)]
inputs = jax.random.normal(input_key, (1024, 512))


def loss(weights):
    hidden = inputs
    for layer in weights * 3:
        hidden = jnp.sin(hidden @ layer + hidden)
    return jnp.mean((hidden - inputs) ** 2)


@jax.jit
def train(weights):
    return [layer - 0.1 * slope for layer, slope in zip(weights, jax.grad(loss)(weights), strict=True)]


def one_round():
    weights = initial
    for _ in range(50):
        weights = train(weights)
    return [np.asarray(layer * 2) for layer in weights]


rounds.serve(one_round)
