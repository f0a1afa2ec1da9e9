-- The sums of the costs that devices have reported for each round. They outlive the round's tasks.
-- `emulated`, `measured` and `estimated` count reports. Bytes are REAL, so that no claim can overflow a sum.
CREATE TABLE costs (
    round INTEGER PRIMARY KEY,
    reports INTEGER NOT NULL,
    emulated INTEGER NOT NULL,
    bytes_up REAL NOT NULL,
    bytes_down REAL NOT NULL,
    cpu_s REAL NOT NULL,
    measured INTEGER NOT NULL,
    measured_j REAL NOT NULL,
    estimated INTEGER NOT NULL,
    estimated_j REAL NOT NULL
);
INSERT INTO costs
SELECT round, count(*), count(emulated), total(bytes_up), total(bytes_down), total(cpu_s),
    count(energy_j) - total(estimated), total(energy_j * (1 - estimated)),
    total(estimated), total(energy_j * estimated)
FROM (
    SELECT round,
        json_extract(hardware, '$.emulated') AS emulated,
        CAST(json_extract(tasks.cost, '$.bytes_up') AS REAL) AS bytes_up,
        CAST(json_extract(tasks.cost, '$.bytes_down') AS REAL) AS bytes_down,
        CAST(json_extract(tasks.cost, '$.cpu_s') AS REAL) AS cpu_s,
        CAST(json_extract(tasks.cost, '$.energy.energy_j') AS REAL) AS energy_j,
        coalesce(CAST(json_extract(tasks.cost, '$.energy.estimated') AS REAL), 0) AS estimated
    FROM tasks JOIN devices ON devices.id = device WHERE tasks.cost IS NOT NULL
) AS reported
GROUP BY round
