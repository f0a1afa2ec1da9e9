-- So that an operator can tell tokens apart. Earlier ones have neither.
ALTER TABLE tokens ADD COLUMN name TEXT;
ALTER TABLE tokens ADD COLUMN made_at REAL
