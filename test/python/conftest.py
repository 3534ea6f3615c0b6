import pytest
from torch.jit import _builtins


@pytest.fixture(autouse=True, scope="session")
def _keep_builtins_alive():
    """TorchScript knows an operator by its address, and does not forget one that a test removes.

    It would take whichever object is next allocated there for that operator.
    """
    kept, register = [], _builtins._register_builtin

    def keep_and_register(function, name):
        kept.append(function)
        register(function, name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_builtins, "_register_builtin", keep_and_register)
        yield
