"""The paper's recipe as a plain PyTorch loop: a fold at a time, a bag at a time, all pairs."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


def fit(bags, y, steps, device="cpu", seed=0):
    """Train on a list of arrays. Returns a function from such a list to probabilities."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    rows = np.concatenate(bags)
    mean, std = rows.mean(axis=0), rows.std(axis=0) + 1e-8

    def tensors(arrays):
        return [torch.tensor((a - mean) / std, dtype=torch.float32, device=device) for a in arrays]

    layers = []
    for inputs, outputs in ((rows.shape[1], 256), (256, 128), (128, 64)):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.5)]
    encoder, instance_head, bag_head = nn.Sequential(*layers), nn.Linear(64, 1), nn.Linear(64, 1)
    network = nn.ModuleList([encoder, instance_head, bag_head]).to(device)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.trunc_normal_(layer.weight, 0, 0.05, -0.1, 0.1)
            nn.init.zeros_(layer.bias)

    def forward(bag):
        e = encoder(bag)
        p = instance_head(e).sigmoid()[:, 0]
        return e, p, bag_head(e.max(dim=0).values).sigmoid()[0]

    optimiser = torch.optim.Adam(network.parameters(), lr=0.001, weight_decay=0.01)
    train, labels = tensors(bags), torch.tensor(y, dtype=torch.float32, device=device)
    for step in range(steps):
        factor = 1 if step < 0.4 * steps else 2 if step < 0.7 * steps else 0.2
        optimiser.param_groups[0]["lr"] = 0.001 * factor
        loss, embeddings, scores = 0, [], []
        for at in rng.choice(len(train), 2, replace=False):
            e, p, whole = forward(train[at])
            errors = [F.binary_cross_entropy(score, labels[at]) for score in (p.max(), whole)]
            loss = loss + sum(errors) / 2
            embeddings.append(e)
            scores.append(p)
        u, s = F.normalize(torch.cat(embeddings), dim=1), 2 * torch.cat(scores) - 1
        pairs = (s[:, None] * s[None] * (1 - u @ u.T)).triu(1)
        optimiser.zero_grad()
        (loss + pairs.sum() / max(1, len(s) * (len(s) - 1) / 2)).backward()
        optimiser.step()
    network.eval()

    @torch.no_grad()
    def predict(new):
        return np.array([float(p.max() + whole) / 2 for _, p, whole in map(forward, tensors(new))])

    return predict
