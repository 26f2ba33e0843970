"""What a made-up value may decide, going by the code that reads it."""

import runpy
import sys
import textwrap

import pytest

from lt_harness.virtual.host_reads import ReadValue, doubt_about

READ, BRANCH, SIZE, LARGEST = "made-up-read", "made-up-branch", "made-up-size", "largest-size"


def doubts(source, known, folder):
    seen = set()

    class MadeUp:
        def item(self):
            seen.add(str(doubt_about(known)))
            return 1

        any = __float__ = lambda self: float(self.item())
        __bool__ = lambda self: bool(self.item())  # noqa: E731
        __index__ = item

    file = folder / "program.py"
    file.write_text("import math, sys\n" + textwrap.dedent(source))
    runpy.run_path(str(file), {"x": MadeUp(), "work": lambda *_, **__: 0})
    return seen


@pytest.fixture(autouse=True)
def this_file_is_a_framework(monkeypatch):
    from lt_harness.model import frames

    monkeypatch.setattr(frames, "is_users_frame", lambda frame: frame.f_code.co_filename.endswith("program.py"))


@pytest.mark.parametrize(
    ("source", "doubt"),
    [
        ("print(x.item())", READ),
        (
            "losses = []\nfor step in range(2):\n  losses.append(x.item())\n  work()\nprint(sum(losses) / len(losses))",
            READ,
        ),
        ("loss = x.item()\nif not math.isfinite(loss): sys.exit(0)\nwork()", READ),
        ("loss = x.item()\nif loss != loss or loss == float('inf'): work()", READ),
        ("best = 9\nif (loss := x.item()) < best:\n  best = loss\n  print('better')\nwork()", READ),
        ("if x: print('same')\nelse: print('differ')\nwork()", READ),
        ("assert x.item() < 5\nwork()", READ),
        ("if x.item() > 5:\n  work()\n  sys.exit(1)\nwork()", READ),
        ("work(scale=x.item())", READ),
        ("print(round(x.item(), 2), int(x.item()))", READ),
        ("def same():\n  if x.item() > 5: return False\n  return True\nprint(same())\nwork()", READ),
        ("def log_samples(): work()\nif x: log_samples()", BRANCH),
        ("def log_samples(): print('best')\nif x: log_samples()", READ),
        ("save_all = work\nif x: save_all()", BRANCH),
        ("if x: print(work())", BRANCH),
        ("def log_loss(loss):\n  if loss > 5: work()\nlog_loss(x.item())", BRANCH),
        ("class A:\n  def update(a): work()\ndef go(a):\n  if x: a.update()\ngo(A())", BRANCH),
        ("import logging\ndef go(to, n):\n  if x: to.debug(f'{100 * n}')\ngo(logging.getLogger(), 1)", READ),
        (
            "def keep(to):\n  with open(to + 'null', 'w') as file: file.write('{}'.format(1))\nif x: keep('/dev/')",
            READ,
        ),
        ("if x: work()", BRANCH),
        ("if x.item() > 5: sys.exit(0)\nwork()", BRANCH),
        ("error = float(x)\nif math.sqrt(error) > 5: work()", BRANCH),
        ("for step in range(2):\n  if x.item() > 5: break\n  work()", BRANCH),
        ("while x.item() < 0: work()", BRANCH),
        ("def read(): return x.item()\nif read() > 5: work()", BRANCH),
        ("def step(loss):\n  if loss > 5: work()\nstep(x.item())", BRANCH),
        ("class A:\n  def go(a): return work() if a.loss > 5 else 0\na = A()\na.loss = x.item()\na.go()", BRANCH),
        ("done = False\nif x.item() > 5: done = True\nif not done: work()", BRANCH),
        ("def step():\n  if x.item() > 5: return\n  work()\nstep()", BRANCH),
        ("x.item() > 5 and work()", BRANCH),
        ("[work() for _ in range(2) if x]", BRANCH),
        ("if (x\n  .item()) > 5: work()", BRANCH),
        ("work(int(x.item() * 100))", SIZE),
        ("loss = x.item()\nif loss < 9:\n  with open('/dev/null') as file: best = loss\nwork(file, best)", READ),
        ("rate = 20\nif x: rate /= 4\nwork(rate)", READ),
        ("batch = 20\nif x: batch //= 4\nwork(batch)", SIZE),
        ("width = 4096 if x.item() > 5 else 1\nwork(width)", SIZE),
        ("work(len({True: ''}[x.item() > 0]))", SIZE),
        ("work(len([x.item()]))", READ),
        ("arange = work\narange(0, x.item(), 0.001)", SIZE),
        ("kept, batch = [], 0\nif x.item() > 5: kept.append(batch)", "made-up-keeping"),
        ("kept, step, batch = {}, 0, 0\nif x: kept[step] = batch", "made-up-keeping"),
        ("kept, batch = [], 0\nif x: kept += [batch]", "made-up-keeping"),
        ("kept = []\ndef remember(batch): kept.append(batch)\nif x: remember(0)", "made-up-keeping"),
        ("def note(value): kept.append(value)\nkept, loss = [], x.item()\nif loss > 5: note(loss)\nwork(kept)", READ),
        ("class A:\n  n = 1\n  def grow(a): a.n = 4096\na = A()\nif x: a.grow()\nwork(a.n)", SIZE),
        ("class A:\n  def count(a): a.saved = 1\na = A()\nif x: a.count()\nprint(a.saved)\nwork(a)", READ),
        ("n = 1\ndef grow():\n  global n\n  n = 4096\nif x: grow()\nwork(n)", SIZE),
        ("n = 1\ndef show():\n  n = 4096\n  print(dict(n=n))\nif x: show()\nwork(n)", READ),
        ("def grow(to): to['n'] = 4096\nsettings = {}\nif x: grow(settings)\nwork(settings.get('n'))", SIZE),
        ("settings = {}\nif x: settings.update(n=4096)\nwork(settings.get('n'))", SIZE),
        ("widths = [1]\nif x: widths.append(2)\nfor _ in widths: work()", SIZE),
        ("step = print\nif x: step = work\nstep()", BRANCH),
        ("scaled = (lambda scale: work)(x.item())\nscaled()", READ),
        ("def hard():\n  if x: yield 1\nfor _ in hard(): work()", BRANCH),
        ("try:\n  if x.item() > 5: raise ValueError\nexcept ValueError: work()", BRANCH),
        ("try: assert x.item() < 5\nexcept AssertionError: work()", BRANCH),
        ("try:\n  if x.item() > 5: raise ValueError\n  work()\nexcept ValueError: raise", READ),
        ("try: assert x.item() < 5\nfinally: work()", READ),
        ("kept, loss = [], x.item()\nif loss > 5: kept.append(loss)", READ),
    ],
)
def test_a_float(source, doubt, tmp_path):
    assert doubts(source, ReadValue.FLOAT_OR_TRUTH, tmp_path) == {doubt}


TENSORS = """
class Tensor:
    __dlpack__, shape = None, (1,)
    def __init__(self, nbytes): self.nbytes = nbytes
    __neg__ = __gt__ = __getitem__ = lambda self, *_: self
    @property
    def doubled(self): return work()
    @property
    def size(self): return self.nbytes
def score(each): return work()
def name(each): return 'a'
large, small = Tensor(2**30), Tensor(4)
"""


@pytest.mark.parametrize(
    ("source", "doubt", "near_miss"),
    [
        ("if x: best = large", "made-up-keeping", "if x: best = small"),
        ("if x: best = {'out': (1, large[0])}", "made-up-keeping", "if x: best = large.shape[0]"),
        ("if x: large = None", "made-up-keeping", "if x: small = None"),
        ("if x: del large", "made-up-keeping", "if x: del small"),
        ("def keep(it):\n  global best\n  best = it\nif x: keep(large)", "made-up-keeping", "if x: name(large)"),
        ("kept = [large]\nif x: kept.clear()", "made-up-keeping", "kept = [small]\nif x: kept.clear()"),
        (
            "kept = []\nif x: kept.clear()\nkept.append(large)",
            "made-up-keeping",
            "kept = []\nloss = x.item()\nif loss > 0: kept.clear()\nkept.append(loss)",
        ),
        ("if x: print(large.doubled)", BRANCH, "if x: print(large.size)"),
        ("if x: print(max([1], key=score))", BRANCH, "if x: print(max([1], key=name))"),
        ("if x: print(-large)", BRANCH, "if x: print(-small)"),
        ("if x: print(large > 0)", BRANCH, "if x: print(large.shape[0] > 0, large is None)"),
        ("if x: print(large[small])", BRANCH, "if x: print(large[0, :2])"),
    ],
)
def test_a_branch_that_holds_frees_or_makes_a_tensor(source, doubt, near_miss, tmp_path_factory):
    assert doubts(TENSORS + source, ReadValue.FLOAT_OR_TRUTH, tmp_path_factory.mktemp("case")) == {doubt}
    assert doubts(TENSORS + near_miss, ReadValue.FLOAT_OR_TRUTH, tmp_path_factory.mktemp("miss")) == {READ}


@pytest.mark.parametrize(
    ("source", "if_unknown", "if_largest"),
    [
        ("right = 0\nright += x.item()\nprint(right / 10)", READ, READ),
        ("work(x.item())", SIZE, LARGEST),
        ("count = x.item()\nkept = [1, 2][:count]", SIZE, LARGEST),
        ("for _ in range(x): work()", SIZE, LARGEST),
        ("if x.item() > 0: work()", BRANCH, LARGEST),
        ("for _ in range(2):\n  if not x.any(): continue\n  work()", BRANCH, LARGEST),
        ("if x.item() == 0: work()", BRANCH, BRANCH),
        ("if x.item() > 4096: work()", BRANCH, BRANCH),
        ("def step():\n  if x.any(): return\n  work()\nstep()", BRANCH, BRANCH),
    ],
)
def test_an_integer(source, if_unknown, if_largest, tmp_path):
    assert doubts(source, ReadValue.UNKNOWN_INTEGER, tmp_path) == {if_unknown}
    assert doubts(source, ReadValue.LARGEST_INTEGER, tmp_path) == {if_largest}


@pytest.mark.parametrize(("name", "doubt"), [("adapt", BRANCH), ("grid", SIZE), ("halve", READ)])
def test_a_value_is_followed_into_another_file(name, doubt, tmp_path, monkeypatch):
    (tmp_path / "reads_helpers.py").write_text(
        "def adapt(loss):\n  if loss > 5: bytes(9)\ndef grid(top): bytes(int(top / 2))\ndef halve(x): return x / 2"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "reads_helpers", raising=False)
    source = f"import reads_helpers\nreads_helpers.{name}(x.item())"
    assert doubts(source, ReadValue.FLOAT_OR_TRUTH, tmp_path) == {doubt}


def test_looking_at_a_functions_variables_keeps_none_of_them_alive(tmp_path):
    source = """
        import weakref
        def step(report=print):
            tensor = set()
            alive = weakref.ref(tensor)
            if x: report()
            del tensor
            assert not alive()
        step()
    """
    assert doubts(source, ReadValue.FLOAT_OR_TRUTH, tmp_path) == {READ}
