-- At most one row: a finished simulation's coordinator.store.scores.Scores, as JSON.
CREATE TABLE scores (record TEXT NOT NULL)
