"""Run an ONNX classifier and hand its output over as scores."""

from jointinf.classifier.onnx_classifier import OnnxClassifier

__all__ = ["OnnxClassifier"]
