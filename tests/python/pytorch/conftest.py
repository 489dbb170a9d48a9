import pytest

import frit
import frit.torch


@pytest.fixture(autouse=True)
def behind_frit(request):
    """Puts the test's device, or else the CPU, behind "frit". A fallback is an error."""
    frit.torch.use(request.getfixturevalue("device") if "device" in request.fixturenames else "cpu")
    frit.set_strict(True)
    yield
    frit.set_strict(False)
