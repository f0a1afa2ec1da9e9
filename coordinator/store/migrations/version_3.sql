-- At most one row: the fleet's models.survey.LabelMeans.
CREATE TABLE label_means (sha256 TEXT NOT NULL, data BLOB NOT NULL)
