-- When the platform last said that the message was edited, so that one edit is acted on once.
ALTER TABLE messages ADD COLUMN edited_at REAL;
