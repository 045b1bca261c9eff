"""The peers: the same training and TLM steps, written as one would in layer-by-layer PyTorch."""

import torch
from torch.nn.functional import cross_entropy


def plain_training(network, x, labels, steps, batch=32, validation=None, check_every=50):
    optimiser = torch.optim.Adam(network.parameters(), network.learning_rate)
    weights = 1 / torch.bincount(labels).float()
    for step in range(1, steps + 1):
        index = torch.randint(len(x), (batch,), device=x.device)
        optimiser.zero_grad()
        cross_entropy(network.train().plain_forward(x[index]), labels[index], weights).backward()
        optimiser.step()
        network.constrain()
        if validation and step % check_every == 0:
            with torch.no_grad():
                logits = torch.cat([network.eval().plain_forward(part) for part in validation[0].split(256)])
                float(cross_entropy(logits, validation[1]))
    return network.eval().requires_grad_(False)


def plain_tlm(network, x, steps, kind="locked", size=None, xi=0.2, batch=32, validation=None, check_every=10):
    _, n_channels, n_times = x.shape
    values = torch.zeros(size or (n_channels, n_times), device=x.device, requires_grad=True)
    optimiser = torch.optim.Adam([values], xi / 5)
    target = torch.zeros(batch, dtype=torch.long, device=x.device)
    for step in range(1, steps + 1):
        added = values
        if kind == "blind":
            added = values[
                :, (torch.randint(n_times, (batch, 1)) + torch.arange(n_times)) % n_times
            ].transpose(0, 1)
        elif kind == "mini":
            rows = torch.randint(n_channels - size[0] + 1, (batch, 1, 1)) + torch.arange(size[0])[:, None]
            columns = torch.randint(n_times - size[1] + 1, (batch, 1, 1)) + torch.arange(size[1])
            added = x.new_zeros(batch, n_channels, n_times)
            added[torch.arange(batch)[:, None, None], rows, columns] = values
        optimiser.zero_grad()
        trials = x[torch.randint(len(x), (batch,), device=x.device)]
        cross_entropy(network.plain_forward(trials + added), target).backward()
        optimiser.step()
        with torch.no_grad():
            values.clamp_(-xi, xi)
            if validation is not None and step % check_every == 0:
                float(
                    torch.cat([network.plain_forward(part + values) for part in validation.split(256)]).mean()
                )
    return values.detach()
