"""What proctor prints: notices while a job runs, and the closing report."""
