import itertools
import shutil

import pytest

from narrowgate import Gate


@pytest.fixture(scope="session")
def new_store(tmp_path_factory):
    """Makes empty stores on disk, each replacing the last, by copying one: migrating takes longer."""
    folder, numbers = tmp_path_factory.mktemp("stores"), itertools.count()
    Gate(f"sqlite:///{folder}/empty.db").close()

    def make():
        for old in folder.glob("copy*"):
            old.unlink()
        return f"sqlite:///{shutil.copy(folder / 'empty.db', folder / f'copy{next(numbers)}.db')}"

    return make
