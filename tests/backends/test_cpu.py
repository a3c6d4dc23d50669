from fastnmf._problem.validation import validate_matrix

from .contract import BackendContract, create_reference_matrix


class TestCpuBackend(BackendContract):
    @staticmethod
    def create_matrix(X, config, weights):
        return validate_matrix(X, config, weights=weights)


class TestTransposedCpuBackend(TestCpuBackend):
    transposed = True


class TestNumpyBackend(BackendContract):
    create_matrix = staticmethod(create_reference_matrix)
