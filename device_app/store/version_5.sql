-- What each text has spent of its privacy budget, as in models.privacy.budgets. With no row it has spent nothing.
CREATE TABLE accounts (
    text INTEGER PRIMARY KEY REFERENCES texts ON DELETE CASCADE,
    spent REAL NOT NULL,
    rested REAL NOT NULL DEFAULT 0,
    surveyed INTEGER NOT NULL DEFAULT 0,
    learned INTEGER NOT NULL DEFAULT 0,
    first_surveyed INTEGER NOT NULL DEFAULT 0,
    first_learned INTEGER NOT NULL DEFAULT 0
);

-- A text that gets another label is new to the run.
CREATE TRIGGER labelled AFTER INSERT ON examples
BEGIN UPDATE accounts SET surveyed = 0, learned = 0, first_surveyed = 0, first_learned = 0 WHERE text = new.text; END
