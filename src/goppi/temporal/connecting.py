"""The connection to Temporal."""

from temporalio.client import Client
from temporalio.envconfig import ClientConfig

from goppi.core.errors import ProviderError


async def connect(address: str) -> Client:
    """The namespace, TLS and API key come from Temporal's own variables and profile, as for its command line."""
    try:
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = address
        return await Client.connect(**config)
    except (RuntimeError, ValueError) as error:
        cause = "connection refused" if "ConnectionRefused" in str(error) else str(error)[:300]
        raise ProviderError(
            f"Temporal at {address} cannot be reached: {cause}. Check the address, which has the form HOST:PORT."
        ) from error
