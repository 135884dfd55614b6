"""NVIDIA's client, which here also holds every reply against its own types."""

from nemo_microservices import NeMoMicroservices


def customization(remote):
    return NeMoMicroservices(
        base_url=remote.url,
        default_headers={"Authorization": f"Bearer {remote.token}"},
        max_retries=0,
        _strict_response_validation=True,
    ).customization
