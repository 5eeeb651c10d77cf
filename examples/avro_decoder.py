"""A decoder for Avro in Schema Registry's framing: a zero byte, a schema id, then the record.

From this folder: `streamnb worker ... --decoder avro_decoder:decode`. It needs fastavro.
"""

import io
import struct

import fastavro

FIELDS = {"id": "string", "amount": "double", "country": "string", "label": ["null", "string"]}
# Schemas are listed by id, and not fetched: whatever a decoder raises rejects the record, and a
# registry that is down is no fault of the record's.
SCHEMAS = {
    1: fastavro.parse_schema(
        {
            "type": "record",
            "name": "Payment",
            "fields": [{"name": name, "type": kind} for name, kind in FIELDS.items()],
        }
    )
}


def decode(raw: bytes) -> dict:
    magic, schema_id = struct.unpack_from(">bI", raw)
    if magic != 0 or schema_id not in SCHEMAS:
        raise ValueError(f"unknown framing {magic} or schema {schema_id}")
    return fastavro.schemaless_reader(io.BytesIO(raw[5:]), SCHEMAS[schema_id])
