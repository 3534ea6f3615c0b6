"""The settings that a deployment target needs, from what an ONNX file says of its sizes."""

from shapeprop.deployment.triton import Repository, triton_repository
from shapeprop.deployment.trtexec import Profile, trtexec_profile

__all__ = ["Profile", "Repository", "triton_repository", "trtexec_profile"]
