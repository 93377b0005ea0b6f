"""The paper's model once more, in PyTorch, with autograd for its gradients.

It shares only the weights' names with the package. It takes one example at a time, so it has
no padding, packing or masks to get wrong in the same way, and its LSTM step is torch's own.
"""

import torch


class Oracle:
    def __init__(self, model):
        self.architecture = model.architecture
        self.weights = {
            name: torch.tensor(parameter.value, requires_grad=True)
            for name, parameter in model.parameters().items()
        }

    def loss(self, task, batch, masks):
        """masks: padded (T, B, width) dropout masks for `source`, `input` and `output`."""
        total = 0
        for b in range(len(batch.source.lengths)):
            source, target = (torch.tensor(side.values[: side.lengths[b], b]) for side in batch)
            its_masks = {name: torch.tensor(mask[:, b]) for name, mask in masks.items()}
            total = total + self.example_loss(task, source, target, its_masks)
        return total / (len(batch.target.lengths) if task == "prediction" else sum(batch[1][1]))

    def example_loss(self, task, source, target, masks):
        is_video = task == "prediction"
        decoder, head = (
            ("frame_decoder", "frame_output") if is_video else ("word_decoder", "word_output")
        )
        encoder = "premise_encoder" if task == "entailment" else "video_encoder"
        x = self.embed(source) * masks["source"][: len(source)]
        memory, (h, c) = self.encode(task, encoder, x)

        loss, previous = 0, source[-1] if is_video else torch.tensor(1)
        for t, wanted in enumerate(target):
            x_t = self.embed(previous) * masks["input"][t]
            W_x = self.weights[f"{decoder}.input.W"]
            if self.architecture.attention:
                x_t = torch.cat([x_t, self.attend(task, h, memory)])
                W_x = torch.cat([W_x, self.weights[f"{decoder}_context.W"]], dim=1)
            h, c = self.lstm_step(decoder, x_t, h, c, W_x)
            y = self.linear(head, h * masks["output"][t])
            if is_video:
                loss, previous = loss + torch.sum((y - wanted) ** 2), y
            else:
                loss, previous = loss + torch.nn.functional.cross_entropy(y, wanted), wanted
        return loss

    def embed(self, x):
        if x.is_floating_point():
            return self.linear("frame_embedding", x)
        return self.weights["word_embedding.W"][x]

    def linear(self, name, x):
        return torch.nn.functional.linear(x, self.weights[f"{name}.W"], self.weights[f"{name}.b"])

    def lstm_step(self, name, x, h, c, W_x):
        W_h, b = self.weights[f"{name}.cell.W_h"], self.weights[f"{name}.input.b"]
        h, c = torch.lstm_cell(x[None], (h[None], c[None]), W_x, W_h, b, torch.zeros_like(b))
        return h[0], c[0]

    def read(self, name, x):
        h = c = torch.zeros(self.architecture.hidden_size, dtype=x.dtype)
        outputs = []
        for x_t in x:
            h, c = self.lstm_step(name, x_t, h, c, self.weights[f"{name}.input.W"])
            outputs.append(h)
        return torch.stack(outputs), (h, c)

    def encode(self, task, name, x):
        if not self.architecture.attention:
            return self.read(name, x)
        right, right_final = self.read(f"{name}.rightward", x)
        left, left_final = self.read(f"{name}.leftward", x.flip(0))
        initial = [
            self.linear(f"{task}_bridge.to_part.{part}", torch.cat(finals))
            for part, *finals in zip("hc", right_final, left_final, strict=True)
        ]
        return torch.cat([right, left.flip(0)], dim=1), initial

    def attend(self, task, h, memory):
        name = f"{'captioning' if task in self.architecture.share_attention else task}_attention"
        hidden = torch.tanh(self.linear(f"{name}.key", memory) + self.weights[f"{name}.W_d"] @ h)
        return torch.softmax(hidden @ self.weights[f"{name}.w"], dim=0) @ memory
