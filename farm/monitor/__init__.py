"""What people and programs watch a farm with: metrics, the dashboard, report.html and junit.xml."""
