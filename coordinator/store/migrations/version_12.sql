-- The rounds that a buffered run has carried a training task over. Its head is from so many before its round's.
ALTER TABLE tasks ADD COLUMN staleness INTEGER NOT NULL DEFAULT 0;

-- At most one row: where a simulation's clock stands, and what is under way.
-- See simulation.timed.fleet.Moment.
CREATE TABLE simulated_moment (record BLOB NOT NULL)
