"""PyTorch's side of the benchmark, written as a careful user would write it.

The encoder is nn.LSTM, padded or packed. Attention's keys and the words' input projection are
computed once, logits only for real tokens, and Adam is the fused one.
"""

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from workloads import BEAM_WIDTH, Workload

from minimtvc.data.vocabulary import PAD, START, UNKNOWN
from minimtvc.layers.packing import Pairs, Sequences


def parameter(ours) -> nn.Parameter:
    return nn.Parameter(torch.tensor(ours.value))


def linear(ours) -> nn.Linear:
    layer = nn.Linear(1, 1, bias=ours.b is not None)
    layer.weight = parameter(ours.W)
    if ours.b is not None:
        layer.bias = parameter(ours.b)
    return layer


def embedding(ours) -> nn.Module:
    if hasattr(ours, "b"):
        return linear(ours)
    return nn.Embedding.from_pretrained(torch.tensor(ours.W.value), freeze=False)


def lstm(*directions) -> nn.LSTM:
    sizes = directions[0].input.W.value.shape[1], directions[0].hidden_size
    layer = nn.LSTM(*sizes, bidirectional=len(directions) == 2).requires_grad_(False)
    for suffix, ours in zip(("l0", "l0_reverse"), directions, strict=False):
        given = {"weight_ih": ours.input.W, "weight_hh": ours.cell.W_h, "bias_ih": ours.input.b}
        for name, weight in given.items():
            getattr(layer, f"{name}_{suffix}").copy_(torch.from_numpy(weight.value))
            getattr(layer, f"{name}_{suffix}").requires_grad_()
        getattr(layer, f"bias_hh_{suffix}").zero_()  # one bias is enough
    return layer


class Network(nn.Module):
    """One task's graph, starting from the weights of minimtvc's."""

    def __init__(self, graph, packed: bool) -> None:
        super().__init__()
        decoder, bilstm = getattr(graph, "decoder", graph), graph.encoder.recurrent
        directions, attention = (bilstm.rightward, bilstm.leftward), decoder.link.attention
        self.packed = packed
        self.embed_source = embedding(graph.encoder.embedding)
        is_shared = decoder.embedding is graph.encoder.embedding
        self.embed_target = self.embed_source if is_shared else embedding(decoder.embedding)
        self.encoders = nn.ModuleList([lstm(*directions)] if packed else map(lstm, directions))
        self.bridge = nn.ModuleList(map(linear, decoder.link.bridge.to_part.values()))
        self.key, self.W_d, self.w = (
            linear(attention.key),
            *map(parameter, (attention.W_d, attention.w)),
        )
        self.input, self.context = linear(decoder.lstm.input), linear(decoder.link.context)
        self.W_h, self.output = parameter(decoder.lstm.cell.W_h), linear(decoder.output)

    def tensors(self, sequences: Sequences):
        return (torch.as_tensor(part, device=self.w.device) for part in sequences)

    def encode(self, source: Sequences, dropout: float):
        values, lengths = self.tensors(source)
        time = torch.arange(len(values), device=values.device)[:, None]
        is_real = time < lengths
        if self.packed:
            rows = pack_padded_sequence(values, source.lengths.tolist(), enforce_sorted=False)
            x = rows._replace(data=F.dropout(self.embed_source(rows.data), dropout))
            outputs, finals = self.encoders[0](x)
            outputs = pad_packed_sequence(outputs)[0]
            finals = [torch.cat(tuple(part), dim=1) for part in finals]
        else:
            x = F.dropout(self.embed_source(values), dropout)
            outputs, finals = self.read_padded(x, lengths, time, is_real)
        outputs = outputs.transpose(0, 1).contiguous()
        state = [bridge(final) for bridge, final in zip(self.bridge, finals, strict=True)]
        return (outputs, self.key(outputs), ~is_real.T), state

    def read_padded(self, x, lengths, time, is_real):
        """Padding goes last in both directions, so every real output is exact.

        nn.LSTM gives c only after the padding, so the bridge gets a slightly wrong one. That
        favours PyTorch's time. The losses are compared on the packed encoder, which is exact.
        """
        column = torch.arange(x.shape[1], device=x.device)
        mirror = torch.where(is_real, lengths - 1 - time, time)
        right, (_, c_right) = self.encoders[0](x)
        left, (_, c_left) = self.encoders[1](x[mirror, column])
        h = torch.cat([right[lengths - 1, column], left[lengths - 1, column]], dim=1)
        c = torch.cat([c_right[0], c_left[0]], dim=1)
        return torch.cat([right, left[mirror, column]], dim=2), (h, c)

    def step(self, z_x, state, memory):
        """The rows are (B, K): K hypotheses a source look at one memory."""
        (h, c), (values, keys, is_padding) = state, memory
        query = F.linear(h, self.W_d).view(len(keys), -1, 1, keys.shape[2])
        scores = torch.tanh(keys[:, None] + query) @ self.w
        weights = scores.masked_fill(is_padding[:, None], -torch.inf).softmax(dim=-1)
        context = torch.bmm(weights, values).flatten(0, 1)
        z = torch.addmm(torch.addmm(z_x, h, self.W_h.T), context, self.context.weight.T)
        i, f, g, o = z.chunk(4, dim=1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    def loss(self, batch: Pairs, dropout: float):
        memory, state = self.encode(batch.source, dropout)
        targets, lengths = self.tensors(batch.target)
        is_real = torch.arange(len(targets), device=targets.device)[:, None] < lengths
        outputs = []
        if targets.is_floating_point():
            seen = batch.source
            frame = targets.new_tensor(seen.values[seen.lengths - 1, range(len(lengths))])
            for _ in targets:
                z_x = self.input(F.dropout(self.embed_target(frame), dropout))
                state = self.step(z_x, state, memory)
                outputs.append(frame := self.output(F.dropout(state[0], dropout)))
            return ((torch.stack(outputs) - targets) * is_real[..., None]).square().sum() / len(
                lengths
            )
        previous = torch.cat([torch.full_like(targets[:1], START), targets[:-1]])
        for z_x in self.input(F.dropout(self.embed_target(previous), dropout)):
            state = self.step(z_x, state, memory)
            outputs.append(state[0])
        logits = self.output(F.dropout(torch.stack(outputs)[is_real], dropout))
        return F.cross_entropy(logits, targets[is_real])

    @torch.inference_mode()
    def beam_search(self, source: Sequences, steps: int):
        """All beams at once. Returns the words, and each winner's log-probability per word."""
        memory, state = self.encode(source, 0.0)
        B, device = len(source.lengths), self.w.device
        totals, words = torch.zeros(B, 1, device=device), torch.full((B, 1), START, device=device)
        for _ in range(steps):
            state = self.step(self.input(self.embed_target(words[:, -1])), state, memory)
            log_p = self.output(state[0]).log_softmax(dim=1)
            log_p[:, [PAD, START, UNKNOWN]] = -torch.inf
            K, V = totals.shape[1], log_p.shape[1]
            totals, best = (totals[:, :, None] + log_p.view(B, K, V)).view(B, -1).topk(BEAM_WIDTH)
            parents = (best // V + K * torch.arange(B, device=device)[:, None]).flatten()
            state = [part[parents] for part in state]
            words = torch.cat([words[parents], (best % V).view(-1, 1)], dim=1)
        return words[::BEAM_WIDTH, 1:].tolist(), totals[:, 0] / steps


class Peer:
    def __init__(self, workload: Workload, device: str, packed: bool) -> None:
        self.workload = workload
        self.device = "cuda" if device == "gpu" else "cpu"
        self.network = Network(workload.model().tasks[workload.task], packed).to(self.device)
        self.weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        self.adam = torch.optim.Adam(self.weights, lr=workload.learning_rate, fused=True)

    def train(self, batch: Pairs, dropout: float) -> float:
        self.adam.zero_grad()
        loss = self.network.loss(batch, dropout)
        loss.backward()
        nn.utils.clip_grad_norm_(self.weights, 10.0)
        self.adam.step()
        return loss.item()

    def search(self, batch: Pairs) -> float:
        return self.network.beam_search(batch.source, self.workload.beam_steps)[1].mean().item()

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def device_bytes(self) -> int:
        return torch.cuda.max_memory_reserved()


def use_tf32(allowed: bool) -> None:
    """cuDNN takes TF32 unless told not to, which would not be the same precision."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed
