from checkout import make_importable

make_importable()


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` reads only tests/cuda, since other tests import packages that it does not need."""
    is_other = (
        collection_path.parent == config.rootpath / "tests" and collection_path.name != "cuda"
    )
    return (config.option.markexpr == "gpu" and is_other) or None
