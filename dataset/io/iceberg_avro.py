"""A check of the Avro files of an Iceberg table, before pyiceberg reads them.

Its compiled decoder trusts every length in a file, so damage would end the process. This walks
through the file with its other decoder, which raises.
"""

from pyiceberg.avro.decoder import StreamingBinaryDecoder
from pyiceberg.avro.file import META_SCHEMA, AvroFileHeader
from pyiceberg.avro.resolver import construct_reader


def require_sound(data: bytes) -> None:
    file = StreamingBinaryDecoder(data)
    header = construct_reader(META_SCHEMA, {-1: AvroFileHeader}).read(file)
    reader, codec = construct_reader(header.get_schema()), header.compression_codec()
    while file.tell() < len(data):
        count, block = file.read_int(), file.read_bytes()
        block = codec.decompress(block) if codec else block
        records = StreamingBinaryDecoder(block)
        for _ in range(count):
            reader.read(records)
        if records.tell() != len(block) or file.read(len(header.sync)) != header.sync:
            raise ValueError("a block of an Avro file is damaged")
