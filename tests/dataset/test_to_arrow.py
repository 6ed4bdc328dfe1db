import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import load_text, loaded, rows_of, write_parts

import fleetfeed as ff


@pytest.mark.parametrize("last_batch", ["keep", "pad"])
def test_rows_leave_for_parquet_and_come_back_the_same(tmp_path, last_batch):
    paths, rows = write_parts(tmp_path, [50])
    table = pa.concat_tables(batch.to_arrow() for batch in loaded(paths, last_batch=last_batch))
    assert table.column_names == ["ins_id", "content", "id", "tags", "dense", "weights"]
    expected = [[ins_id, content, id[0], *rest] for ins_id, content, id, *rest in rows]
    assert [list(row.values()) for row in table.to_pylist()] == expected
    pq.write_table(table, tmp_path / "rows.parquet")
    assert rows_of(loaded([tmp_path / "rows.parquet"], data_format="parquet")) == rows


def test_a_slot_keeps_its_shape_and_its_type(tmp_path):
    slots = [ff.Slot("grid", "float32", shape=[2, 3]), ff.Slot("id", "int64", shape=[])]
    (batch,) = load_text(tmp_path, f"6 0 1 2 3 4 5 1 {2**64 - 1}", slots)
    table = batch.to_arrow()
    assert table.to_pydict() == {"grid": [np.arange(6).reshape(2, 3).tolist()], "id": [-1]}
    assert table.schema.types == [pa.list_(pa.list_(pa.float32(), 3), 2), pa.int64()]


def test_what_arrow_cannot_hold_is_refused(tmp_path):
    slots = [ff.Slot("a", "int64")]
    (batch,) = load_text(tmp_path, b"1 \xff 1 5", slots, parse_ins_id=True)
    with pytest.raises(ff.DataError, match=r"ins_id.*must be UTF-8"):
        batch.to_arrow()
    (batch,) = load_text(tmp_path, "2 5 6", slots, input_type=1, batch_size=1)
    with pytest.raises(ff.ConfigError, match="2 entries for a batch of 1 rows"):
        batch.to_arrow()
