import pytest

from proctor._watch.files import project_files
from proctor._watch.imports import ImportGraph

LIBRARY = {"src/shop/__init__.py": "", "src/shop/price.py": "from . import tax", "src/shop/tax.py": ""}


def importers(project, files, changed):
    root = project.write(LIBRARY | files).path
    modules = {path for path in project_files(root) if path.name.startswith("test_")}
    found = ImportGraph(root, project_files(root)).importers([root / changed], modules)
    return {path.name for path in found[root / changed]}


@pytest.mark.parametrize(
    "source",
    [
        "import os, shop.price as p",
        "from shop import (  # (the cheap ones\n    other,\n    price as p,\n)",
        "from shop import other, \\\n    price",
        "def test():\n    if True: from shop.tax import *",
        "pytest.importorskip('shop.price')",
        "pytest_plugins = [\n    'shop.price',\n]",
        "\ufeffimport shop.tax\r\ndef broken(:\r\n",
    ],
)
def test_each_way_to_import_is_followed(project, source):
    files = {"tests/test_a.py": source, "tests/test_b.py": "import shop, tax\n# import shop.tax"}
    assert importers(project, files, "src/shop/tax.py") == {"test_a.py"}


def test_a_package_is_needed_by_whoever_imports_a_part_of_it(project):
    assert importers(project, {"test_a.py": "import shop.tax", "test_b.py": ""}, "src/shop/__init__.py") == {
        "test_a.py"
    }


def test_a_conftest_and_its_imports_serve_the_modules_below_it(project):
    files = {"unit/conftest.py": "import shop.price", "unit/deep/test_a.py": "", "e2e/test_b.py": ""}
    assert importers(project, files, "src/shop/tax.py") == {"test_a.py"}
