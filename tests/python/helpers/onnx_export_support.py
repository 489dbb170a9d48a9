"""What the tests of export share."""

import onnx


def run(path, *inputs):
    """Checks the file, and returns ONNX Runtime's outputs."""
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def operators(path):
    return {node.op_type for node in onnx.load(path, load_external_data=False).graph.node}


def ports(path):
    """The inputs' and outputs' shapes by name."""
    graph = onnx.load(path, load_external_data=False).graph
    return {
        port.name: [size.dim_param or size.dim_value for size in port.type.tensor_type.shape.dim]
        for port in [*graph.input, *graph.output]
    }
