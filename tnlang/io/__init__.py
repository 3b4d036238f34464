"""Files: data, saved models, and the networks of other tools."""

from tnlang.io.coordinates import Coordinates
from tnlang.io.data_files import array_names, as_dense, read_array, read_arrays, read_data
from tnlang.io.model_files import is_model_file, read_model_file, write_model_file
from tnlang.io.numpy_files import write_array

__all__ = [
    "Coordinates",
    "array_names",
    "as_dense",
    "is_model_file",
    "read_array",
    "read_arrays",
    "read_data",
    "read_model_file",
    "write_array",
    "write_model_file",
]
