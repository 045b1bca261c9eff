"""An attack: signed gradient steps with momentum (Dong et al., 2018), from several random starts."""

import torch


def momentum(problem, rng):
    xi, found = problem.budget.xi, []
    for _ in range(4):
        values = problem.project(xi * rng.uniform(-0.1, 0.1, problem.shape))
        velocity = problem.zeros()
        for _ in range(25):
            (gradient,) = torch.autograd.grad(problem.loss(values.requires_grad_()), values)
            velocity = 0.8 * velocity + gradient / (gradient.abs().mean() + 1e-20)
            values = problem.project(values - xi / 4 * velocity.sign())
        found.append(values)
    return max(found, key=problem.rate)
