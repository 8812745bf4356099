"""Every fixture decodes to what its library reads, in the format that the manual names."""

import numpy as np
import pytest

from tests.quantized.fixture import FIXTURES, Fixture
from tests.quantized.folders import decode

FORMATS = {
    "autoawq": "INT4_G64",
    "autogptq-2": "INT4_G32",
    "autogptq-3": "INT4_G32",
    "autogptq-8": "Q8_0",
    "autogptq-ordered-model": "Q4_0",
    "autoround-asymmetric": "INT4_G32 INT5_G32 INT8_G32",
    "autoround-awq": "INT4_G32 INT4_G64",
    "autoround-model": "INT2_G64 INT4_G32 INT4_G64 INT6_G64 Q4_0 Q8_0",
    "compressed-asymmetric": "INT4_G32 INT5_G32 INT8_G32",
    "compressed-fp8": "E4M3",
    "compressed-fp8-block": "E4M3_G128",
    "compressed-int8": "Q8_0",
    "compressed-legacy-3": "INT4_G32",
    "compressed-legacy-7": "INT8_G32",
    "compressed-legacy-ordered": "Q4_0",
    "compressed-mx": "MXFP4 MXFP8",
    "compressed-nvfp4": "NVFP4",
    "compressed-symmetric": "INT4_G32 Q4_0 INT5_G32 INT8_G32 Q8_0",
    "compressed-w4a16": "INT4_G128",
    "compressed-w4a16-asymmetric": "INT4_G128",
    "gptqmodel-2": "INT4_G32",
    "gptqmodel-3": "INT4_G32",
    "gptqmodel-4": "INT4_G32",
    "gptqmodel-v2": "INT4_G32",
    "mlx-affine": "INT2_G64 INT4_G32 INT4_G64 INT5_G32 INT6_G64 INT8_G32",
    "mlx-floats": "MXFP4 MXFP8 NVFP4 INT4_G64",
    "mlx-model": "INT4_G32 INT4_G64 INT6_G64",
    "modelopt-fp8-channel": "E4M3",
    "modelopt-fp8-model": "E4M3",
    "modelopt-int8": "Q8_0",
    "modelopt-mxfp4": "MXFP4",
    "modelopt-mxfp8": "MXFP8",
    "modelopt-nvfp4": "NVFP4",
    "modelopt-nvfp4-awq-model": "NVFP4",
    "transformers-fp8": "E4M3_G128",
    "transformers-fp8-e8m0": "MXFP8",
    "transformers-gpt-oss": "MXFP4",
}


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.iterdir()))
def test_values_equal_the_librarys(name, tmp_path):
    fixture = Fixture.load(name)
    tensors = decode(fixture, tmp_path)
    assert tensors.keys() == fixture.values.keys()
    assert {format for format, _ in tensors.values()} == set(FORMATS[name].split())
    for tensor, (format, values) in tensors.items():
        # The scales of FP8 blocks are rounded to FP16. Otherwise only the order of FP32 products differs.
        tolerance = 2**-11 if format == "E4M3_G128" else 2**-22
        np.testing.assert_allclose(
            values, fixture.values[tensor], rtol=tolerance, strict=True, err_msg=tensor
        )
