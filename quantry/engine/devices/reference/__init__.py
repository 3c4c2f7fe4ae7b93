"""The ONNX reference evaluator, with operators of our own where its are missing, wrong or slow."""
