"""Kestrel, an imaginary deep-learning framework: its machines and its tests."""

from random import Random

from whyred.demo.model import Check, Machine, SimulatedTest

PROJECT = "kestrel"

_HOSTS_PER_PLATFORM = 5
PLATFORMS = {"h100": ("cuda", 0.8), "ascend-910b": ("npu", 1.0), "mi300x": ("rocm", 0.9)}
MACHINES = tuple(
    Machine(f"{prefix}-{number:02}", platform, cards=8, pace=pace)
    for platform, (prefix, pace) in PLATFORMS.items()
    for number in range(1, _HOSTS_PER_PLATFORM + 1)
)

_SUITES = {
    "ops.test_attention": "causal_mask flash_backward flash_forward grouped_query paged_kv rotary",
    "ops.test_conv": "conv1d conv2d_grad conv3d depthwise dilated transposed",
    "ops.test_matmul": "addmm batched fp8_scaled int8_quantized split_k strided",
    "ops.test_moe": "capacity_drop expert_ffn load_balance permute shared_expert top_k_router",
    "ops.test_norm": "batch_norm fused_add_norm group_norm layer_norm rms_norm softmax",
    "compile.test_graph": "capture constant_folding dynamic_shapes fusion guards replay",
    "dist.test_collectives": "all_gather all_reduce all_to_all barrier broadcast reduce_scatter",
    "runtime.test_memory": "allocator_stress empty_cache host_pinning peer_copy streams zero_copy",
    "train.test_amp": "autocast default_dtype grad_clipping grad_scaler master_weights overflow",
    "train.test_checkpoint": "async_save load_sharded optimizer_state reshard resume round_trip",
}
_COMPARE = "assert_close(result, reference(inputs))"
_AREAS = {
    "ops": ("inputs = random_inputs(device)", "result = ops.{}(*inputs)", _COMPARE),
    "compile": ("model, inputs = small_model(device)", "result = run_{}(model, inputs)", _COMPARE),
    "dist": ("inputs = shard(arange(4096), device)", "result = dist.{}(inputs)", _COMPARE),
    "runtime": ("pool = Pool(device)", "exercise_{}(pool)", "assert pool.in_use == 0"),
    "train": (
        "trainer = Trainer(small_model(device))",
        "state = check_{}(trainer, steps=3)",
        "assert state.dtype == trainer.dtype, describe(state, trainer)",
    ),
}
# The lines of each suite's tests, for tracebacks: the setup, the call and the check.
BODIES = {f"tests.{suite}": _AREAS[suite.partition(".")[0]] for suite in _SUITES}
_RELATIVE_ERROR = "max_relative_error"
_CHECKS = {
    "flash_backward": (Check("grad_q", "bfloat16", 3.5e-3, 1e-2),),
    "flash_forward": (Check("output", "bfloat16", 2e-3, 1e-2),),
    "fp8_scaled": (Check("output", "float8_e4m3", 3e-2, 6e-2),),
    "layer_norm": (
        Check(_RELATIVE_ERROR, "bfloat16", 3e-3, 5e-3),
        Check(_RELATIVE_ERROR, "float32", 4e-6, 1e-5),
    ),
}


def _case(suite: str, name: str) -> SimulatedTest:
    seconds = Random(name).uniform(4, 14)
    return SimulatedTest(f"tests.{suite}", f"test_{name}", seconds, _CHECKS.get(name, ()))


TESTS = {name: _case(suite, name) for suite, names in _SUITES.items() for name in names.split()}
# All that the job `wheel` runs, after it has built and installed mainline's code.
WHEEL_TEST = _case("smoke", "import")
