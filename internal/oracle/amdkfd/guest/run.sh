uname -r >release
cat /proc/uptime
guest >table
cat /proc/uptime
