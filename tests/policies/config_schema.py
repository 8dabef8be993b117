"""Writes docs/schemas/config.json: python -m tests.policies.config_schema"""

import json

from pydantic.json_schema import GenerateJsonSchema

from stategate.policies.config.specs import ConfigSpec
from tests.policies.configs import DOCS

SCHEMA_FILE = DOCS / "schemas" / "config.json"


class Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema):
        return False


def config_schema() -> dict:
    schema = ConfigSpec.model_json_schema(schema_generator=Untitled)
    return {"$schema": Untitled.schema_dialect, **schema, "title": "stategate config"}


if __name__ == "__main__":
    SCHEMA_FILE.write_text(json.dumps(config_schema(), indent=2) + "\n")
