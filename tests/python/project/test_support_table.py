import re
from pathlib import Path

import frit
import support_table
from support import has


def test_the_page_is_current():
    assert support_table.PAGE.read_text(encoding="utf-8") == support_table.page()


def test_a_gpu_takes_what_the_cpu_takes(device, request):
    expected = {
        name: [taken and has(device, dtype.name) for taken, dtype in zip(row, frit.DType, strict=True)]
        for name, row in support_table.support("cpu").items()
    }
    assert support_table.support(str(device), run=request.config.getoption("full")) == expected


def test_every_function_is_named_by_a_test():
    words = {word for path in Path(__file__).parents[1].rglob("*.py") for word in re.findall(r"\w+", path.read_text())}
    assert [name for name in support_table.functions() if name.removeprefix("F.") not in words] == []
