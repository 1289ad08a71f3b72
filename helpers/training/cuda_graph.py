"""Collecting a whole rollout with one call to the GPU."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from helpers.envs.base import Batch, BatchedEnv
from helpers.training.rollout import Policy, collect

_CHANGING = ("state", "obs", "elapsed", "running_return", "last_return")


def collector(
    env: BatchedEnv, policy: Policy, steps: int, cuda_graph: bool = False
) -> Callable[[], Batch]:
    """Return a function that takes the next `steps` steps, as `collect` does.

    With `cuda_graph`, the kernels of one rollout are recorded and then replayed without Python.
    The policy then sees later changes to its weights, but to nothing else.
    """
    if not cuda_graph:
        return partial(collect, env, policy, steps)
    if env.device.type != "cuda" or env.generator is None:
        raise ValueError(f"a CUDA graph needs an environment on CUDA, not on {env.device}")
    # Libraries set themselves up on first use, once for each stream, which a capture cannot do.
    stream = torch.cuda.Stream(env.device)
    stream.wait_stream(torch.cuda.current_stream(env.device))
    with torch.cuda.stream(stream), torch.no_grad():
        policy(env.obs)
    torch.cuda.current_stream(env.device).wait_stream(stream)
    # A replay reads and writes fixed addresses, so each rollout must end where the next begins.
    homes = {name: getattr(env, name).clone() for name in _CHANGING}
    vars(env).update(homes)
    graph = torch.cuda.CUDAGraph()
    if torch.__version__ < "2.14.0a0":  # later ones find the generator themselves, and warn here
        graph.register_generator_state(env.generator)
    with torch.cuda.device(env.device), torch.cuda.graph(graph, stream=stream):
        rollout = collect(env, policy, steps)
        for name, home in homes.items():
            home.copy_(getattr(env, name))
    vars(env).update(homes)

    def replay() -> Batch:
        graph.replay()
        return rollout.map(Tensor.clone)

    # A replay still reads and writes their memory, and the graph itself holds only its addresses.
    vars(replay).update(homes=homes, env=env, policy=policy)
    return replay
