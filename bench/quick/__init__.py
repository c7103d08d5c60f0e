"""A short check, on a real card, that a change has made nothing worse.

On the first card, it runs four PyTorch tests, two pairs, one service and a program of tiny kernels. Each figure is a
ratio to a baseline from the same run.

    scripts/bench quick --output before.json
    scripts/bench quick --against before.json  # after the change

It fails on a failed test, a wrong result, a missed fixed limit, or a loss beyond the noise allowance that it prints.
"""
