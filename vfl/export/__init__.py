"""A party's part of a model as an ONNX graph. Only this package imports `onnx`."""
