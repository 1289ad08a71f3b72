"""The course in one table. `scripts/index.py` writes it into the method and the manual."""

from typing import NamedTuple


class Row(NamedTuple):
    symptom: str
    check: str
    cause: str
    fix: str
    lesson: str  # its number


# fmt: off
ROWS = (
    Row("`does not require grad`, or one network never moves", "Which `.grad` is `None`?",
        "`no_grad` round the forward pass", "Run it again with gradients on", "01"),
    Row("The weights or the loss never move", "Follow `grad_fn` back from the loss",
        "`.data`, `.item()` or NumPy on the way", "Keep the prediction a tensor", "02"),
    Row("The target network has a gradient", "`target.requires_grad`",
        "An attached target", "Compute it under `no_grad`", "03"),
    Row("A second backward pass fails; memory grows", "Has a stored tensor a `grad_fn`?",
        "States stored with their graph", "Store numbers, and run the network again", "04"),
    Row("`modified by an inplace operation`", "Compare `_version` before and after",
        "A step between two backward passes", "Both passes first, then the step", "05"),
    Row("A flat critic, or an actor that learns badly", "Print the shapes in the loss",
        "`[B]` against `[B, 1]`", "`squeeze(-1)`", "06"),
    Row("Values above any possible return", "Does the policy loss reach the critic?",
        "An attached advantage", "`advantage.detach()`", "07"),
    Row("Q-values run away", "Does a step change the target?",
        "The target is the online network", "`deepcopy`, and sync now and then", "08"),
    Row("PPO fails in its second epoch", "What from before the loop has a `grad_fn`?",
        "An attached constant", "Compute it under `no_grad`", "09"),
    Row("NaN", "Find the first number that is not finite",
        "`std()` of one sample", "Do not standardise one sample", "10"),
    Row("The actor moves and never improves", "`action.grad_fn`",
        "`sample()` where the critic must be climbed", "`rsample()`", "11"),
    Row("A weight has a gradient and stays still", "Is it in the optimizer, by `is`?",
        "`.to()` or a copy made another tensor", "Move first, then make the optimizer", "12"),
    Row("Values only grow, or stay too low", "At a termination, is the target the reward?",
        "No mask, or `done` as the mask", "Mask with `terminated` alone", "14"),
    Row("No learning rate helps", "Do the returns count down to each termination?",
        "Returns over shuffled steps, or across episodes", "Returns first, then shuffle", "15"),
    Row("The same action in every state", "Count the different observations in a batch",
        "A cast, an alias, or a state never advanced", "Store a `float32` copy", "16"),
    Row("LoRA's adapters stay at zero", "List trainable weights with no `.grad`",
        "A reentrant checkpoint with frozen inputs", "`use_reentrant=False`", "17"),
    Row("GRPO's loss is 0", "Is the gradient's norm 0 too?",
        "If not, nothing is wrong", "Watch the reward", "18"),
    Row("The KL grows, whatever beta is", "Does another reference change the gradient?",
        "A plain log-ratio as the penalty", "The ratio times k3", "18"),
    Row("A flat reward with a separate sampler", "Score the drawn tokens on both sides",
        "Old weights, or unshifted logits", "Load before unmerging; shift by one", "19"),
    Row("None of these", "The graph, the data, the vital signs, the probes",
        "The first probe that fails shows where", "Repair it, and only then tune", "20"),
)
# fmt: on
