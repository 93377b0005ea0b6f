"""Right answers to the homework that give no derivation away: torch works them out."""

import re

import torch


def gru(z_x, h_previous, W_h):
    return torch.gru_cell(z_x, h_previous, torch.eye(z_x.shape[1], dtype=z_x.dtype), W_h)


def peephole_lstm(z_x, h_previous, c_previous, W_h, P):
    i, f, g, o = (z_x + h_previous @ W_h.T).chunk(4, dim=1)
    c = (f + P[1] * c_previous).sigmoid() * c_previous + (
        i + P[0] * c_previous
    ).sigmoid() * g.tanh()
    return (o + P[2] * c).sigmoid() * c.tanh(), c


def multiplicative_attention(query, keys, values, lengths, W_d):
    real = torch.arange(keys.shape[1]) < lengths[:, None]
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend((query @ W_d.T)[:, None], keys, values, real[:, None])[:, 0]


def layer_norm(x, gain, bias):
    return torch.nn.functional.layer_norm(x, gain.shape, gain, bias)


def answer(identifier):
    def run(inputs):
        tensors = {name: torch.tensor(value) for name, value in inputs.items()}
        floats = {n: t.requires_grad_() for n, t in tensors.items() if t.is_floating_point()}
        return globals()[identifier](**tensors), floats

    def forward(**inputs):
        output = run(inputs)[0]
        if isinstance(output, tuple):
            return tuple(part.detach().numpy() for part in output), inputs
        return output.detach().numpy(), inputs

    def backward(d_output, inputs):
        output, floats = run(inputs)
        parts = d_output if isinstance(d_output, tuple) else [d_output]
        torch.autograd.backward(output, [torch.tensor(part) for part in parts])
        return {name: tensor.grad.numpy() for name, tensor in floats.items()}

    return forward, backward


def own_cell(starter):
    """A started file with its backward pass left to torch, which runs the given forward pass."""
    forward = starter[starter.index("def own_") : starter.rindex("def own_")]
    in_torch = re.sub(r"def \w+", "def in_torch", forward).replace("np.split", "torch.chunk")
    in_torch = in_torch.replace("np.", "torch.").replace("axis=", "dim=")
    body = """names = inspect.signature(in_torch).parameters
    inputs = {name: torch.tensor(cache[name], requires_grad=name != 'lengths') for name in names}
    parts = d_output if isinstance(d_output, tuple) else [d_output]
    torch.autograd.backward(in_torch(**inputs)[0], [torch.tensor(part) for part in parts])
    return {name: tensor.grad.numpy() for name, tensor in inputs.items() if name != 'lengths'}"""
    return f"import inspect, torch\n{in_torch}{starter.replace('raise NotImplementedError', body)}"
