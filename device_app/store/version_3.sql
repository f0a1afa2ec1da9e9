-- The address that a request went to. It is empty where that was not recorded, and cannot be worked out.
ALTER TABLE sent ADD COLUMN recipient TEXT NOT NULL DEFAULT '';

UPDATE sent
SET recipient = coalesce((SELECT json_extract(CAST(value AS TEXT), '$.url') FROM facts WHERE name = 'Link'), '')
WHERE id > (SELECT coalesce(max(id), 0) FROM sent WHERE request = 'POST /v1/enrol')
