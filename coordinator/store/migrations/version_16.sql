-- Nothing is kept for any one device between rounds.
DROP TABLE stand_ins
