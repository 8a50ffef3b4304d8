"""Deploys the CDK app to the emulator. Doing the CDK CLI's few steps here saves most of its time."""

import io
import json
import os
import subprocess
import sys
import time
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import shardline.infra
from shardline import names
from shardline.errors import ShardlineError
from shardline.infra.bundling import bundle
from shardline.infra.cache import cached
from shardline.local.emulator import ACCOUNT, Emulator, isolated_environment
from shardline.schema.model import Schema

_QUALIFIER = "hnb659fds"  # of CDK's default bootstrap
_BUCKET = f"cdk-{_QUALIFIER}-assets-{ACCOUNT}-{names.LOCAL_REGION}"
_DEPLOY_SECONDS = 600


class DeployFailed(ShardlineError):
    """The stack was rolled back."""


class Deployed(NamedTuple):
    api_id: str
    queue_url: str
    dead_letter_url: str
    sources: dict[str, str]


def assemble(schema: Schema) -> Path:
    """The cloud assembly, with functions that run on this machine."""

    def synthesize(folder: Path) -> None:
        (folder / "schema.toml").write_text(schema.source, "utf-8")
        context = {
            "stage": schema.stage,
            names.CONTEXT_BUNDLE: "host",
            "aws:cdk:disable-asset-staging": True,  # the assembly points at the cached bundle
        }
        settings = {name: value for name, value in os.environ.items() if name.startswith(("JSII_", "XDG_"))}
        settings |= {"CDK_OUTDIR": str(folder), "CDK_CONTEXT_JSON": json.dumps(context)}
        settings["CDK_VALIDATION"] = "false"  # most of the time, for checks that `cdk synth` makes anyway
        result = subprocess.run(
            [sys.executable, "-P", "-c", "from shardline.infra import synth; synth()"],
            cwd=folder,
            env=isolated_environment() | settings,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise DeployFailed(f"the CDK app failed:\n{result.stderr.strip()}")

    constructs = [path.read_bytes() for path in sorted(Path(shardline.infra.__path__[0]).glob("*.py"))]
    inputs = [
        schema.source,
        schema.stage,
        str(bundle("host")),
        str(bundle("host", with_boto3=True)),
        metadata.version("aws-cdk-lib"),
    ]
    return cached("assembly", [*inputs, *constructs], synthesize)


class Deployer:
    def __init__(self, emulator: Emulator, stack: str) -> None:
        self._emulator = emulator
        self._stack = stack
        self._s3 = emulator.client("s3")
        self._cloudformation = emulator.client("cloudformation")
        self._uploaded: set[str] = set()
        self._exists = False

    def deploy(self, assembly: Path, guard_values: dict[str, str] | None = None) -> Deployed:
        """Creates or updates the stack. `guard_values` stand in for the guard's attributes.

        The guard and the publisher then do nothing until the next deploy, which runs them even with no change.
        """
        if not self._uploaded:
            self._bootstrap()
        self._upload_assets(assembly)
        template = _template(assembly / f"{self._stack}.template.json", guard_values or {})
        self._s3.put_object(
            Bucket=_BUCKET, Key="template.json", Body=json.dumps(template, ensure_ascii=False)
        )
        request = {
            "StackName": self._stack,
            "TemplateURL": f"{self._emulator.endpoint_url}/{_BUCKET}/template.json",
            "Capabilities": ["CAPABILITY_NAMED_IAM"],
        }
        earlier = {event["EventId"] for event in self._events()} if self._exists else set()
        (self._cloudformation.update_stack if self._exists else self._cloudformation.create_stack)(**request)
        stack = self._settled()
        if stack["StackStatus"] not in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
            failures = [
                event.get("ResourceStatusReason")
                for event in self._events()
                if event["EventId"] not in earlier and event["ResourceStatus"].endswith("_FAILED")
            ]
            raise DeployFailed(failures[-1] if failures else stack["StackStatus"])  # the newest is first
        self._exists = True
        outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
        api_id = urlsplit(outputs[names.OUTPUT_API_URL]).netloc.partition(".")[0]
        self._apply_cors(api_id, template)
        sources = json.loads(outputs.get(names.OUTPUT_SOURCE_URLS, "{}"))
        return Deployed(
            api_id, outputs[names.OUTPUT_QUEUE_URL], outputs[names.OUTPUT_DEAD_LETTER_URL], sources
        )

    def _apply_cors(self, api_id: str, template: Any) -> None:
        """The emulator's CloudFormation stores these settings in a form that its gateway does not read."""
        for resource in template["Resources"].values():
            if cors := resource.get("Properties", {}).get("CorsConfiguration"):
                self._emulator.client("apigatewayv2").update_api(ApiId=api_id, CorsConfiguration=cors)

    def _bootstrap(self) -> None:
        self._s3.create_bucket(Bucket=_BUCKET)
        name = f"/cdk-bootstrap/{_QUALIFIER}/version"
        self._emulator.client("ssm").put_parameter(Name=name, Value="30", Type="String")

    def _upload_assets(self, assembly: Path) -> None:
        for asset in json.loads((assembly / f"{self._stack}.assets.json").read_bytes())["files"].values():
            source = assembly / asset["source"]["path"]
            [key] = {destination["objectKey"] for destination in asset["destinations"].values()}
            if key not in self._uploaded:
                body = _zipped(source) if source.is_dir() else source.read_bytes()
                self._s3.put_object(Bucket=_BUCKET, Key=key, Body=body)
                self._uploaded.add(key)

    def _settled(self) -> Any:
        deadline = time.monotonic() + _DEPLOY_SECONDS
        while time.monotonic() < deadline:
            [stack] = self._cloudformation.describe_stacks(StackName=self._stack)["Stacks"]
            if not stack["StackStatus"].endswith("_IN_PROGRESS"):
                return stack
            time.sleep(0.1)
        raise ShardlineError(f"the deploy did not end. The emulator's log is {self._emulator.log}")

    def _events(self) -> list[Any]:
        pages = self._cloudformation.get_paginator("describe_stack_events").paginate(StackName=self._stack)
        return list(pages.search("StackEvents"))


def _template(path: Path, guard_values: dict[str, str]) -> Any:
    def filled(node: dict[str, Any]) -> Any:
        return guard_values.get(node["Fn::GetAtt"][1], node) if "Fn::GetAtt" in node else node

    template = json.loads(path.read_bytes(), object_hook=filled if guard_values else None)
    for resource in template["Resources"].values():
        if guard_values and resource["Type"].startswith("Custom::Shardline"):
            resource["Properties"]["Resuming"] = "true"
    return template


def _zipped(folder: Path) -> bytes:
    # Not compressed, since the emulator unpacks it at every cold start.
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    return buffer.getvalue()
