-- The texts that lack features of the encoder that facts.Backlog names.
CREATE TABLE backlog (text INTEGER PRIMARY KEY REFERENCES texts ON DELETE CASCADE);

-- Deleting a text looks for its features, which would otherwise mean reading them all.
CREATE INDEX features_by_text ON features (text)
