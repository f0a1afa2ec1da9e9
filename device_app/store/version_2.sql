-- From this version on, the personal part names texts by id, and needs their features to stay.
CREATE INDEX feedback ON examples (id) WHERE given
