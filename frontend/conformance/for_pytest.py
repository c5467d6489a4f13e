"""The suite as one parameterized pytest test."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection

from onnx.backend.base import Backend

from frontend.conformance.running import Outcome, run_test
from frontend.conformance.skip_list import SkipList
from frontend.conformance.suite import KINDS, Suite


def as_pytest(
    backend: type[Backend],
    skip_list: SkipList | str | os.PathLike[str] | None = None,
    *,
    match: str | Collection[str] = (),
    kinds: Collection[str] = KINDS,
    device: str = "CPU",
) -> Callable[[str], None]:
    """A test function to assign in a test module: ``test_onnx = as_pytest(MyBackend, path)``.

    ``match`` holds globs, and ``kinds`` any of "node", "simple" and "real". Each entry of the skip
    list that matches nothing adds a case that fails.
    """
    import pytest

    if not isinstance(skip_list, SkipList):
        skip_list = SkipList() if skip_list is None else SkipList.read(skip_list)
    suite, strict = Suite(backend, device), skip_list.strict
    groups = skip_list.assign(suite.names)
    stale = skip_list.stale(suite.names) if strict else []
    names = suite.select([match] if isinstance(match, str) else match, kinds)
    ids = [f"{name}_{device.lower()}" for name in names] + [f"stale:{entry}" for entry in stale]

    @pytest.mark.parametrize("name", [*names, *stale], ids=ids)
    def test(name: str) -> None:
        if name in stale:
            pytest.fail(f"the skip list's entry {name!r} matches no test", pytrace=False)
        result = run_test(suite, name, groups.get(name), strict)
        match result.outcome:
            case Outcome.SKIPPED:
                pytest.skip(result.reason)
            case Outcome.XFAILED:
                pytest.xfail(result.reason)
            case Outcome.FAILED:
                details = result.failure.traceback if result.failure else result.reason
                pytest.fail(details, pytrace=False)

    return test
