from typing import Annotated

from typer import Exit, Option


def gradcheck(
    seed: Annotated[int, Option(min=0, help="Draws the weights and inputs.")] = 0,
) -> None:
    """Check the backward pass of every layer and task graph. Run it after editing one.

    Example: minimtvc gradcheck --seed 1
    """
    from minimtvc.gradcheck import check_layer
    from minimtvc.gradcheck.catalogue import graph_examples, layer_examples

    print(f"{'':<26}{'verdict':<14}{'tensors':>7}  {'worst error':>11}  method")
    all_right = True
    for name, (layer, arguments) in (layer_examples(seed) | graph_examples(seed)).items():
        report = check_layer(layer, *arguments, method="complex", seed=seed)
        worst = max(report.findings.values(), key=lambda finding: finding.error or 0)
        figures = f"{len(report.findings):>7}  {worst.error or 0:>11.0e}  {worst.method}"
        print(f"{name:<26}{report.verdict:<14}{figures}", flush=True)
        if not report.ok:
            all_right = False
            print(report, end="\n\n")
    raise Exit(0 if all_right else 1)
