"""Amazon Bedrock's Converse API, through boto3."""

import boto3
import botocore
from botocore.config import Config
from botocore.exceptions import BotoCoreError
from pydantic_ai.models import Model
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider

from goppi.core.errors import UsageError
from goppi.models.endpoints import Endpoint, is_loopback
from goppi.system.turns import MOST_IN_FLIGHT


def open_bedrock(endpoint: Endpoint) -> Model:
    signs = endpoint.is_usual and not endpoint.key
    config = Config(
        signature_version="v4" if signs else botocore.UNSIGNED,
        retries={"total_max_attempts": 1},
        read_timeout=600,
        connect_timeout=10,
        max_pool_connections=MOST_IN_FLIGHT,
        proxies={} if is_loopback(endpoint.base_url) else None,
    )
    try:
        session = boto3.Session(region_name=endpoint.region, **endpoint.account)
        if signs and session.get_credentials() is None:
            raise UsageError(
                f"The model 'bedrock:{endpoint.model}' needs AWS credentials, and none were found. "
                "Set AWS_PROFILE, AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        trusted = str(endpoint.ca_bundle) if endpoint.ca_bundle else None
        client = session.client("bedrock-runtime", endpoint_url=endpoint.base_url, verify=trusted, config=config)
    except BotoCoreError as error:
        raise UsageError(f"The AWS settings for 'bedrock:{endpoint.model}' cannot be used: {error}") from error
    if endpoint.key:
        bearer = {"Authorization": f"Bearer {endpoint.key}"}
        client.meta.events.register("before-call", lambda params, **_: params["headers"].update(bearer))
    return BedrockConverseModel(endpoint.model, provider=BedrockProvider(bedrock_client=client))


def region_of_profile(profile: str | None) -> str | None:
    try:
        region: str | None = boto3.Session(profile_name=profile).region_name
    except BotoCoreError as error:
        raise UsageError(f"The AWS settings cannot be used: {error}") from error
    return region
