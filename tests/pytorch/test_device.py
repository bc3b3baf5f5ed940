"""Tensors on the device behave as they do on any other: views, writes, dtypes, files and errors."""

import copy
import io
import itertools
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import fartensor as ft
from fartensor.torch import from_torch, to_torch
from tests.support.on_device import DEVICE, assert_alike, check, moved

pytestmark = pytest.mark.usefixtures("session")

PROGRAMS = """
x[1:, ::2].mul_(2); y = x
x.T[0] += 1; y = x
x.diagonal().zero_(); y = x
x.view(-1)[3:9].view(2, 3).add_(x[:2, :3].clone()); y = x
x.as_strided((2, 2), (1, 5), 3).fill_(7); y = x
x.view(torch.int32).bitwise_and_(0x7FFFFFFF); y = x
x.view(torch.uint8)[:, ::4] = 0; y = x
x[0, :1].expand(3).fill_(2); y = x
y = x.clone(); x.add_(1); y = y, x
y = x.to(x.dtype, copy=True); y.neg_(); y = y, x
y = x.flip(0); y.neg_(); y = y, x
y = x.sum(0, keepdim=True).sum(0); y += 1
y = x.clamp(min=-9); y.neg_(); y = y, x
y = torch.cat([x]); y.neg_(); y = y, x
y = x.floor().long(); z = y.round(); z += 1; y = y, z
x[x > 0] = 0; y = x
x[[0, 0, 2], [1, 1, 3]] += 1; y = x
x.index_put_((torch.tensor([0, 0]),), x[1].clone(), accumulate=True); y = x
y = x[torch.tensor([True, False, True, False])]
y = x[1, 2]; x.zero_(); y = y, x
y = x.max(); z = y * 2; y.add_(1); y = y, z
y = x.sum(); y.item(); y.mul_(2); y = y, y.item(), y + 1
y = x.T + 1, x.T.exp(), x.T + x.T.contiguous(), x.T.contiguous() * x.T, x.T.clone(), x.T.double()
y = x[::2].neg(), x.expand(2, 4, 5) + 1, x.T.flip(0), torch.zeros_like(x.T), x.T > 0
y = x.view(1, 4, 5, 1).expand(2, 4, 5, 3).contiguous(memory_format=torch.channels_last).relu()
y = torch.add(x, 1, out=x.new_empty(0)), torch.sum(x, 0, out=x.new_empty(5))
y = x.new_zeros(5, 4); torch.mul(x, 2, out=y.T)
y = torch.max(x, 1, out=(x.new_empty(0), x.new_empty(0, dtype=torch.long)))
y = torch.arange(3, out=x.new_empty(0)), torch.ones(2, out=x.new_empty(0))
y = x[0]; x.resize_(6, 5); x[4:] = 1; x[0] = 2; y = y, x
y = x.new_empty(0).set_(x.untyped_storage(), 2, (3,), (2,)); y.zero_(); y = y, x
y = x.view(2, 10).view(torch.cfloat).conj_physical_()
y = x.clone(); y.data = x[1]; x.zero_()
x.t_().unsqueeze_(0); y = x
y = x.view(2, 10).view(torch.cfloat); y.conj().mul_(1j); y = y, -y.conj().imag, y.mH @ y
y = x * torch.tensor(2.5, dtype=torch.float64), torch.tensor(2) - x, x.where(x > 0, 0.5)
y = x.tolist(), float(x[0, 0]), bool(x[0, 0] > 0), len(x), x.T.cpu()
y = torch.zeros(2, 4, 5, dtype=torch.float64).copy_(x), x.new_empty(3, 5).copy_(torch.arange(5))
y = x[:0] @ x.T, x[:, :0] @ x.T[:0], x[:0].sum(0), x[:0].softmax(1)
y = torch.cat([x.new_empty(0), x], 1)
""".strip().splitlines()


@pytest.mark.parametrize("source", PROGRAMS)
def test_values_and_strides_are_the_cpus(source):
    start, results = torch.randn(4, 5), []
    for device in (DEVICE, "cpu"):
        names = {"torch": torch, "x": start.to(device, copy=True)}
        exec(source, names)
        results.append(names["y"] if isinstance(names["y"], tuple) else (names["y"],))
    assert_alike(*results, 1e-5)
    for ours, theirs in zip(*results, strict=True):
        if isinstance(theirs, torch.Tensor) and theirs.numel():
            pairs = zip(theirs.shape, ours.stride(), theirs.stride(), strict=True)
            assert all(a == b for length, a, b in pairs if length > 1)


DTYPES = [torch.bool, torch.uint8, torch.int32, torch.int64, torch.float16, torch.bfloat16]
DTYPES += [torch.float32, torch.float64, torch.complex64]


@pytest.mark.parametrize(
    "name", ["add", "mul", "true_divide", "eq", "pow", "maximum", "floor_divide"]
)
def test_promotion(name):
    values = torch.tensor([3, 1, 2])
    operands = [x.to(dtype) for dtype in DTYPES for x in (values, values[0])]
    checked = 0
    for a, b in itertools.product(operands[::2], [*operands, True, 2, 2.5]):
        if torch.result_type(a, b) == torch.complex32:
            continue
        try:
            getattr(torch, name)(a, b)
        except (RuntimeError, TypeError):
            continue
        check(getattr(torch, name), a, b, tolerance=1e-2)
        checked += 1
    assert checked > 50


def test_factories_follow_the_default_device_and_dtype():
    def make():
        torch.set_default_dtype(torch.float64)
        try:
            made = torch.eye(2), torch.full((2,), 7), torch.linspace(0, 1, 3), torch.tensor([1.5])
            return *made, torch.arange(0, 1, 0.3), torch.arange(3) / 2, torch.ones(2, dtype=bool)
        finally:
            torch.set_default_dtype(torch.float32)

    with torch.device(DEVICE):
        ours, layer = make(), nn.Linear(2, 3)
    assert {str(x.device) for x in (*ours, layer.weight)} == {"fartensor:0"}
    assert {type(x) for x in ours} == {torch.Tensor}
    assert_alike(ours, make(), 1e-12)


def test_moving_a_module_keeps_its_parameters_and_their_ties():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = weight = model[0].weight
    for place in (DEVICE, torch.float64, "cpu"):
        model.to(place)
        assert model[0].weight is model[1].weight is weight
        model(torch.arange(2, device=weight.device)).sum().backward()
        assert (weight.grad.device, weight.grad.dtype) == (weight.device, weight.dtype)


def saved_and_loaded(x, **options):
    torch.save(x, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)


@pytest.mark.parametrize("clone", [copy.deepcopy, saved_and_loaded])
def test_a_copy_keeps_its_device_and_what_shares_memory(clone):
    x = torch.arange(6.0, device=DEVICE)
    whole, part = clone([x, x[2:].view(2, 2).T])
    part.zero_()
    assert (whole.device, whole.tolist(), x.sum().item()) == (x.device, [0, 1, 0, 0, 0, 0], 15)


def test_files_pass_between_devices():
    x = torch.randn(3, 2).bfloat16()
    assert torch.equal(saved_and_loaded(x.to(DEVICE), map_location="cpu"), x)
    assert torch.equal(saved_and_loaded(x, map_location=DEVICE), x.to(DEVICE))
    assert torch.equal(pickle.loads(pickle.dumps(x.to(DEVICE))), x.to(DEVICE))


@pytest.mark.parametrize("shape", [(2,), (3, 2), (50, 4, 40)])
def test_printing_takes_one_round_trip(shape, session):
    x = torch.randn(shape)
    ours, before = x.to(DEVICE) + 0, session.stats()
    text = repr(ours)
    assert session.stats().round_trips - before.round_trips == 1
    assert "".join(text.split()) == "".join(repr(x).split())[:-1] + ",device='fartensor:0')"


def test_tensors_share_memory_with_ours(session):
    ours = ft.arange(12.0).reshape(3, 4)
    before = session.stats()
    theirs = to_torch(ours[1:].T)
    back = from_torch(theirs[::2])
    theirs.mul_(2)
    back += 1
    after = session.stats()
    assert (after.live_bytes, after.round_trips) == (before.live_bytes, before.round_trips)
    assert ours.tolist() == [[0, 1, 2, 3], [9, 10, 13, 14], [17, 18, 21, 22]]
    assert theirs.tolist() == ours[1:].T.tolist()


def test_what_is_shared_may_be_blank_a_scalar_or_a_selection():
    blank = torch.empty(3, device=DEVICE)
    ours = from_torch(blank)
    blank.fill_(2)
    assert ours.tolist() == to_torch(ours[ours > 0]).tolist() == [2, 2, 2]
    assert (to_torch(ours[0]).add_(1).item(), ours[0].item()) == (3, 2)
    with pytest.raises(ft.ArgumentError, match="no negative strides"):
        to_torch(ours[::-1])
    with pytest.raises(ft.DeviceError, match="move it with"):
        from_torch(torch.ones(1))


def test_a_batch_is_uploaded_as_it_was_and_with_no_wait(session):
    batch, before = torch.ones(3, 1 << 18), session.stats()
    ours = batch.to(DEVICE, non_blocking=True)
    batch.zero_()
    assert session.stats().round_trips == before.round_trips
    assert ours.to("cpu", non_blocking=True).min() == 1


def test_questions_about_a_mask_from_the_host_do_not_wait(session):
    host = torch.tensor([[1, 2, 0], [1, 1, 1]]).T
    mask = host.to(DEVICE).bool()
    host.zero_()
    assert [bool(mask.sum() == 6), bool(mask[:2].all()), int((~mask).sum(0)[0])] == [False, True, 1]
    assert session.stats().round_trips == 0


@pytest.mark.parametrize(
    "write",
    [
        "x[1] = 7",
        "x.view(torch.uint8)[8] = 7",
        "from_torch(x)[1] = 7",
        "x[1:].add_(6 * x[:1]); x[2] = 1",
    ],
)
def test_what_is_remembered_of_a_tensor_ends_with_a_write(write):
    x = torch.ones(3, dtype=torch.int64).to(DEVICE)
    assert x.sum().item() == 3
    exec(write, {"x": x, "torch": torch, "from_torch": from_torch})
    assert x.sum().item() == 9


def test_memory_goes_with_the_last_view(session):
    view = torch.ones(1000, device=DEVICE)[3:]
    assert torch.fartensor.memory_allocated() == 4000
    del view
    torch.accelerator.synchronize()
    assert torch.fartensor.memory_allocated() == 0


def test_a_missing_op_raises_with_its_name_and_moves_nothing(session):
    x, before = torch.rand(100, device=DEVICE), session.stats()
    with pytest.raises(NotImplementedError, match=r"aten::special_airy_ai.* on device fartensor"):
        torch.special.airy_ai(x)
    assert session.stats().round_trips == before.round_trips


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("x + torch.ones(3)", "same device"),
        ("x @ torch.ones(3)", "same device"),
        ("x.long().add_(0.5)", "can't be cast"),
        ("x[:1].add_(x)", "broadcast shape"),
        ("x @ x.double()", "same dtype"),
        ("x[:1].expand(3).add_(1)", "read-only"),
        ("x.to(torch.float8_e5m2)", "does not have dtype"),
        ("x.to('fartensor:1')", "no device 'cuda:1'"),
        ("x.gather(0, x.long() - 2).cpu()", "aten::gather: index .* out of range"),
        ("nn.Embedding(2, 2).to(x.device)(x.long() * 2).cpu()", "aten::embedding: index 2"),
        ("torch.linalg.cholesky_ex(-x.diag()).info.item()", "not positive definite"),
        ("torch.multinomial(-x, 1).item()", "not negative"),
    ],
)
def test_an_error_names_its_cause(source, reason, server):
    with pytest.raises((RuntimeError, ft.Error), match=reason), server.connect(new=True):
        eval(source, {"torch": torch, "nn": nn, "x": torch.ones(3, device=DEVICE)})


def test_autograd_notices_a_write():
    x = torch.ones(3, device=DEVICE, requires_grad=True)
    y = x.exp()
    y[:1].add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_draws_repeat_by_seed_or_state_and_have_their_distributions():
    def draw():
        return torch.randn(4, device=DEVICE).tolist()

    first, state, second = draw(), torch.fartensor.get_rng_state(), draw()
    torch.fartensor.set_rng_state(state)
    assert draw() == second != first
    torch.manual_seed(0)
    assert draw() == first

    def moments(x):
        weights = torch.tensor([1.0, 0, 3], device=x.device)
        drawn = [x.clone().uniform_(1, 3), x.clone().normal_(1, 2), x.clone().exponential_(2)]
        drawn += x.clone().bernoulli_(0.2), torch.bernoulli(x / 4), x.clone().random_(2, 7)
        drawn += nn.functional.dropout(x, 0.3), torch.poisson(x * 3), x.clone().geometric_(0.5)
        drawn += weights.multinomial(len(x), True), weights.expand(len(x), 3).multinomial(1)
        drawn += nn.init.trunc_normal_(x.clone()), torch.distributions.Beta(x * 2, x).sample()
        return [torch.std_mean(y.float()) for y in drawn]

    check(moments, torch.ones(20_000), tolerance=0.04)


def test_threads_train_in_their_own_sessions(server):
    def gradient(scale):
        with server.connect(new=True):
            x = torch.ones(3, device=DEVICE, requires_grad=True)
            (x[:2] * scale).sum().backward()
            return x.grad.tolist()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(gradient, (2, 3))) == [[2, 2, 0], [3, 3, 0]]


def test_a_loader_may_pin_memory():
    loader = torch.utils.data.DataLoader(np.arange(4.0), batch_size=2, pin_memory=True)
    assert [batch.to(DEVICE).sum().item() for batch in loader] == [1, 5]


@pytest.mark.parametrize(
    ("stand_in", "reason"),
    [
        ("types.SimpleNamespace(__version__='2.4.1')", "serves PyTorch 2.13, not 2.4.1"),
        ("None", "needs PyTorch"),
    ],
)
def test_another_release_is_refused_at_import(stand_in, reason):
    source = f"import sys, types; sys.modules['torch'] = {stand_in}; import fartensor.torch"
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert reason in done.stderr.splitlines()[-1]


@pytest.mark.long
def test_a_number_is_that_gpu(start_gpu_server):
    with start_gpu_server() as server, server.connect():
        assert torch.fartensor.device_count() == 2
        x = torch.ones(3, device="fartensor:1", requires_grad=True)
        y = (x * 2).to(DEVICE)
        y.sum().backward()
        assert [from_torch(t).device for t in (x, y, x.grad)] == ["cuda:1", "cuda:0", "cuda:1"]
        assert to_torch(from_torch(x.grad)).device == x.device
        assert moved(x.grad, "cpu").tolist() == [2, 2, 2]


def test_scatters_of_halves_are_summed_in_single_precision():
    x, bins = torch.ones(1000, device=DEVICE).bfloat16(), torch.zeros(1000, device=DEVICE).long()
    assert x.new_zeros(1).scatter_add(0, bins, x).item() == 1000


@pytest.mark.parametrize(
    "source",
    ["x.byte().clamp(0, 256)", "x.int().fill_(1e10)", "x.half().masked_fill(x > 0, -1e9)"],
)
@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_a_number_that_does_not_fit_is_refused(source, device):
    with pytest.raises(RuntimeError, match="without overflow"):
        eval(source, {"x": torch.arange(3.0, device=device)})


def test_binary_cross_entropy_refuses_what_is_no_probability(session):
    x = torch.tensor([0.3, 0.4], device=DEVICE)
    with pytest.raises(ft.ArgumentError, match="between 0 and 1"):
        nn.functional.binary_cross_entropy(x, 255 * x).item()


def test_lazy_modules_bounded_embeddings_and_data_parallel():
    assert nn.LazyLinear(3).to(DEVICE)(torch.ones(1, 2, device=DEVICE)).shape == (1, 3)
    table, rows = nn.Embedding(5, 4, max_norm=0.5), torch.tensor([1, 3, 1])
    found = nn.DataParallel(copy.deepcopy(table).to(DEVICE))(rows.to(DEVICE))
    torch.testing.assert_close(found.cpu(), nn.DataParallel(table)(rows))


def test_autocast_does_not_reach_into_a_kernel():
    a, tau = torch.geqrf(torch.randn(6, 4))
    with torch.autocast(DEVICE):
        found = torch.linalg.householder_product(a.to(DEVICE), tau.to(DEVICE))
    torch.testing.assert_close(found.cpu(), torch.linalg.householder_product(a, tau))
