-- Format 3; upgrades/ leads here from the older ones. Times are Unix seconds.

-- The ledger. A row is added when something begins, and its end is written once. Only retention
-- and `exams forget` take anything away.

CREATE TABLE channels (
    id TEXT PRIMARY KEY,
    route TEXT NOT NULL,                 -- association, pull, folder or restore
    opened_at REAL NOT NULL,
    ae_title TEXT NOT NULL,
    address TEXT NOT NULL,
    study_uid TEXT NOT NULL,             -- set if it stands for a whole study
    silent INTEGER NOT NULL,
    clean INTEGER                        -- null while it is open
) STRICT;
CREATE INDEX open_channels ON channels (route) WHERE clean IS NULL;
CREATE INDEX channels_by_study ON channels (study_uid) WHERE study_uid != '';
CREATE TRIGGER a_channel_ends_once BEFORE UPDATE OF clean ON channels WHEN old.clean IS NOT NULL
BEGIN SELECT raise(ABORT, 'a channel ends once'); END;

CREATE TABLE arrivals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL REFERENCES channels,
    begun_at REAL NOT NULL,
    spool TEXT UNIQUE,                   -- its file's name while it is on its way
    sop_uid TEXT NOT NULL,
    header TEXT NOT NULL,                -- JSON, without the patient
    outcome TEXT,                        -- null while it is on its way; the rest comes with it
    exam_id TEXT REFERENCES exams ON DELETE CASCADE,
    placed INTEGER NOT NULL DEFAULT 0,   -- it names its exam
    details TEXT NOT NULL DEFAULT '{}',  -- name, birth date and the like, as JSON
    content TEXT,                        -- if it was received, its file is objects/CONTENT.dcm
    fingerprint BLOB NOT NULL DEFAULT x'',
    pull TEXT REFERENCES channels ON DELETE SET NULL
) STRICT;
CREATE INDEX arrivals_by_exam ON arrivals (exam_id);
CREATE INDEX arrivals_by_channel ON arrivals (channel, placed);
CREATE INDEX arrivals_by_uid ON arrivals (sop_uid);
CREATE INDEX arrivals_by_content ON arrivals (content);
CREATE INDEX arrivals_by_time ON arrivals (placed, begun_at);
CREATE INDEX arrivals_by_pull ON arrivals (pull) WHERE pull IS NOT NULL;
CREATE INDEX arrivals_on_their_way ON arrivals (channel) WHERE outcome IS NULL;
CREATE TRIGGER an_arrival_ends_once BEFORE UPDATE OF outcome ON arrivals WHEN old.outcome IS NOT NULL
BEGIN SELECT raise(ABORT, 'an arrival ends once'); END;

CREATE TABLE acts (
    exam_id TEXT NOT NULL REFERENCES exams ON DELETE CASCADE,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL
) STRICT;
CREATE INDEX acts_by_exam ON acts (exam_id);

-- What the worker made of each received file.

CREATE TABLE decodings (
    content TEXT PRIMARY KEY,
    extent TEXT NOT NULL,
    digest TEXT NOT NULL,
    left_out TEXT                        -- why some view of it was, for the senders' figures
) STRICT, WITHOUT ROWID;

CREATE TABLE scores (
    content TEXT NOT NULL,
    bundle TEXT NOT NULL,
    stale INTEGER NOT NULL DEFAULT 0,    -- to be made again, if the file is still there
    record BLOB NOT NULL,                -- a ScoredObject
    PRIMARY KEY (content, bundle)
) STRICT;

CREATE TABLE bundles (checksum TEXT PRIMARY KEY, manifest TEXT NOT NULL) STRICT;

-- What follows from the ledger, and what has been done about it.

CREATE TABLE exams (
    id TEXT PRIMARY KEY,
    issuer TEXT NOT NULL,                -- with no study, the channel's id
    patient_id TEXT NOT NULL,
    study_uid TEXT NOT NULL,             -- empty: the objects of one channel that name no exam
    details TEXT NOT NULL DEFAULT '{}',
    search TEXT NOT NULL DEFAULT '',     -- name, id and accession number, as search.py folds them
    state TEXT NOT NULL,
    changes INTEGER NOT NULL DEFAULT 0,  -- an assessment of an older count is thrown away
    received_at REAL NOT NULL,
    changed_at REAL NOT NULL DEFAULT 0,  -- its quiet time runs from here
    due_at REAL NOT NULL DEFAULT 0,      -- when to resolve it next
    forced INTEGER NOT NULL DEFAULT 0,
    pulled INTEGER NOT NULL DEFAULT 0,   -- only pulls have brought it, so live exams go first
    silent INTEGER NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0,
    failure TEXT NOT NULL DEFAULT '',
    hold TEXT,
    finished_at REAL,                    -- null again once its images are deleted
    bundle TEXT REFERENCES bundles,
    basis TEXT DEFAULT '',               -- of its outcome; null if an older format made that
    outcome TEXT,                        -- the last assessment as JSON, whether it was sent or not
    tier INTEGER,
    urgency INTEGER NOT NULL DEFAULT 0,  -- 0 once it has been read
    numbers_used INTEGER NOT NULL DEFAULT 0, -- by revisions that a restored backup does not hold
    UNIQUE (study_uid, patient_id, issuer)
) STRICT;
CREATE INDEX open_exams ON exams (pulled, due_at) WHERE state = 'collecting';
CREATE INDEX exams_by_state ON exams (state, tier, hold);
CREATE INDEX worklist ON exams (urgency DESC, received_at DESC, search);
CREATE INDEX finished_exams ON exams (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE revisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    exam_id TEXT NOT NULL REFERENCES exams ON DELETE CASCADE,
    number INTEGER NOT NULL,
    bundle TEXT NOT NULL REFERENCES bundles,
    basis TEXT,                          -- null if an older format made it
    outcome TEXT NOT NULL,
    urgency INTEGER NOT NULL,            -- the outbox sends the greatest first
    offered INTEGER NOT NULL DEFAULT 0,  -- some of it may have reached a destination
    void INTEGER NOT NULL DEFAULT 0      -- it never left, and its successor took its number
) STRICT;
CREATE INDEX revisions_by_exam ON revisions (exam_id);

CREATE TABLE results (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    revision_id INTEGER NOT NULL REFERENCES revisions ON DELETE CASCADE,
    form TEXT NOT NULL,
    series_uid TEXT NOT NULL,
    sop_class TEXT NOT NULL,
    sop_uid TEXT NOT NULL,
    content TEXT UNIQUE,                 -- null once its file is deleted
    message TEXT                         -- HL7, which has no file
) STRICT;
CREATE INDEX results_by_revision ON results (revision_id);
CREATE INDEX results_by_uid ON results (sop_uid);

CREATE TABLE deliveries (
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    destination TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',
    queued_at REAL NOT NULL,
    next_at REAL NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0,
    reason TEXT NOT NULL DEFAULT '',
    transactions TEXT NOT NULL DEFAULT '', -- each in which commitment was asked, the last first
    PRIMARY KEY (result_id, destination)
) STRICT;
CREATE INDEX outbox ON deliveries (destination, result_id)
    WHERE state NOT IN ('delivered', 'dropped');

-- What a candidate bundle made of each exam. Nothing is ever sent from here.
CREATE TABLE trials (
    exam_id TEXT NOT NULL REFERENCES exams ON DELETE CASCADE,
    bundle TEXT NOT NULL REFERENCES bundles,
    basis TEXT,                          -- the exam's, at the time
    outcome TEXT,                        -- null if the worker failed
    PRIMARY KEY (exam_id, bundle)
) STRICT;

CREATE TABLE alerts (
    exam_id TEXT PRIMARY KEY REFERENCES exams ON DELETE CASCADE,
    subjects TEXT NOT NULL,              -- the eyes and findings that it is about, as JSON
    raised_at REAL NOT NULL,
    next_at REAL,                        -- null once the exam has been opened
    rounds INTEGER NOT NULL DEFAULT 0    -- how often it has gone out
) STRICT;
CREATE INDEX open_alerts ON alerts (next_at) WHERE next_at IS NOT NULL;

CREATE TABLE reviews (
    exam_id TEXT NOT NULL REFERENCES exams ON DELETE CASCADE,
    eye TEXT NOT NULL,                   -- the group, as the node formed it
    side TEXT NOT NULL,                  -- as the clinician says
    findings TEXT NOT NULL,
    agrees INTEGER NOT NULL,
    last_image INTEGER NOT NULL,         -- later arrivals were not seen by the reviewer
    PRIMARY KEY (exam_id, eye)
) STRICT;

-- What the clinic wrote about an exam.
CREATE TABLE clinic_reports (
    exam_id TEXT NOT NULL REFERENCES exams ON DELETE CASCADE,
    source TEXT NOT NULL,                -- 'sheet', or the SOP Instance UID of an SR or a PDF
    text TEXT NOT NULL,
    received_at REAL NOT NULL,
    PRIMARY KEY (exam_id, source)
) STRICT;

CREATE TABLE users (
    id TEXT PRIMARY KEY,                 -- the name, in one letter case
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    password_hash TEXT NOT NULL
) STRICT;

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,                 -- a digest of the browser's key
    user_id TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    active_at REAL NOT NULL
) STRICT;

CREATE TABLE audit (
    at REAL NOT NULL,
    exam_id TEXT,                        -- outlives the exam, and names no patient
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_exam ON audit (exam_id);
