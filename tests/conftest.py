import os
import signal
import sys
from collections.abc import Iterator

import pytest

os.environ["SDL_VIDEODRIVER"] = "dummy"
# A background job inherits an ignored SIGINT, and the tests press Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if sys.platform == "win32" and (mark := item.get_closest_marker("posix")):
        pytest.skip(f"about POSIX: {mark.args[0]}")


@pytest.fixture(scope="session", autouse=True)
def _compile_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Tests share compiled code with each other, but not with the user's runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLEXP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
